// A CDK app whose stacks share a queue, and a stage, which becomes a nested assembly.
// With a file named `parted` in the working directory, the queue and its last use are gone.
const fs = require("fs");
const { App, Stack, Stage, Tags, aws_sns: sns, aws_sqs: sqs, aws_ssm: ssm } = require("aws-cdk-lib");

const app = new App({ context: { "@aws-cdk/core:defaultCrossStackReferences": "strong" } });
const env = { account: "111122223333", region: "eu-west-1" };

// Named so that the alphabet puts them in the wrong order.
const store = new Stack(app, "Store", { env, tags: { Team: "data" } });
const front = new Stack(app, "Front", { env });
new sns.Topic(store, "Changes");
const url = fs.existsSync("parted") ? "none" : new sqs.Queue(store, "Jobs").queueUrl;
new ssm.StringParameter(front, "JobsUrl", { parameterName: "/jobs", stringValue: url });
Tags.of(front).add("Team", "web");

new sns.Topic(new Stack(new Stage(app, "Audit"), "Trail"), "Events");
app.synth();
