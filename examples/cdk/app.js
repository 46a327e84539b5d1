// One stack with a file asset, grants and a nested stack. `cdk synth -a 'node app.js'` writes cdk.out.
const path = require("node:path");
const cdk = require("aws-cdk-lib");
const { aws_dynamodb: dynamodb, aws_lambda: lambda, aws_s3: s3, aws_sns: sns, aws_sqs: sqs } = cdk;

const app = new cdk.App({ analyticsReporting: true });
const stack = new cdk.Stack(app, "Orders");
const removalPolicy = cdk.RemovalPolicy.DESTROY;

const table = new dynamodb.Table(stack, "Table", {
  partitionKey: { name: "id", type: dynamodb.AttributeType.STRING },
  billingMode: dynamodb.BillingMode.PAY_PER_REQUEST,
  removalPolicy,
});
const receipts = new s3.Bucket(stack, "Receipts", { versioned: true, removalPolicy });

const messaging = new cdk.NestedStack(stack, "Messaging");
const placed = new sns.Topic(messaging, "Placed");
placed.addSubscription(new cdk.aws_sns_subscriptions.SqsSubscription(new sqs.Queue(messaging, "Packing")));

const handler = new lambda.Function(stack, "Handler", {
  runtime: lambda.Runtime.PYTHON_3_12,
  handler: "index.handle",
  code: lambda.Code.fromAsset(path.join(__dirname, "handler")),
  environment: { TABLE: table.tableName, TOPIC: placed.topicArn },
});
table.grantReadWriteData(handler);
receipts.grantPut(handler);
placed.grantPublish(handler);

new cdk.CfnOutput(stack, "Function", { value: handler.functionName });
new cdk.CfnOutput(stack, "TableName", { value: table.tableName });
app.synth();
