// Three apps made of the CDK's ordinary constructs. KIND chooses one, NAME names its stack, and it answers with WORD.
const cdk = require("aws-cdk-lib");
const { aws_apigateway: gateway, aws_appsync: appsync, aws_dynamodb: dynamodb, aws_lambda: lambda } = cdk;
const fs = require("node:fs");

const { KIND, NAME, WORD } = process.env;
const app = new cdk.App();
const stack = new cdk.Stack(app, NAME);
const removalPolicy = cdk.RemovalPolicy.DESTROY;
const output = (name, value) => new cdk.CfnOutput(stack, name, { value });

const python = (code, environment) =>
  new lambda.Function(stack, "Handler", {
    runtime: lambda.Runtime.PYTHON_3_12,
    handler: "index.handle",
    code: lambda.Code.fromInline(code),
    timeout: cdk.Duration.minutes(1),
    environment,
  });

function rest() {
  const table = new dynamodb.Table(stack, "Visits", {
    partitionKey: { name: "id", type: dynamodb.AttributeType.STRING },
    billingMode: dynamodb.BillingMode.PAY_PER_REQUEST,
    removalPolicy,
  });
  const code = `import boto3, os
def handle(event, context):
    boto3.client("dynamodb").put_item(TableName=os.environ["TABLE"], Item={"id": {"S": event["path"]}})
    return {"statusCode": 200, "body": "${WORD}"}`;
  const handler = python(code, { TABLE: table.tableName });
  table.grantWriteData(handler);
  const api = new gateway.RestApi(stack, "Rest");
  api.root.addResource(WORD).addMethod("GET", new gateway.LambdaIntegration(handler));
  output("Api", api.restApiId);
  output("Table", table.tableName);
}

function graphql() {
  fs.writeFileSync("schema.graphql", `type Word { text: String }\ntype Query { ${WORD}: Word }`);
  const api = new appsync.GraphqlApi(stack, "Graph", {
    name: NAME,
    definition: appsync.Definition.fromFile("schema.graphql"),
  });
  const handler = python(`def handle(event, context):\n    return {"text": "${WORD}"}`);
  const source = api.addLambdaDataSource("Source", handler);
  source.createResolver("Word", { typeName: "Query", fieldName: WORD });
  output("Api", api.apiId);
}

function site() {
  const bucket = new cdk.aws_s3.Bucket(stack, "Site", { removalPolicy });
  fs.mkdirSync("site", { recursive: true });
  fs.writeFileSync("site/index.html", WORD);
  const distribution = new cdk.aws_cloudfront.Distribution(stack, "Edge", {
    defaultBehavior: { origin: cdk.aws_cloudfront_origins.S3BucketOrigin.withOriginAccessControl(bucket) },
    defaultRootObject: "index.html",
  });
  new cdk.aws_s3_deployment.BucketDeployment(stack, "Upload", {
    sources: [cdk.aws_s3_deployment.Source.asset("site")],
    destinationBucket: bucket,
  });
  output("Bucket", bucket.bucketName);
  output("Distribution", distribution.distributionId);
}

({ rest, graphql, site })[KIND]();
app.synth();

// The emulator unpacks a layer elsewhere than in /opt, so BucketDeployment's handler is told where its AWS CLI is.
const { CDK_OUTDIR } = process.env;
for (const handler of fs.readdirSync(CDK_OUTDIR).map((asset) => `${CDK_OUTDIR}/${asset}/index.py`)) {
  if (fs.existsSync(handler)) {
    const cli = '__import__("sys").executable, os.environ["_LAMBDA_LAYERS_DIRS"] + "/awscli/aws"';
    fs.writeFileSync(handler, fs.readFileSync(handler, "utf8").replace("check_call([aws]", `check_call([${cli}]`));
  }
}
