// A stack with one image asset, which is built from the folder `image` in the working folder.
const cdk = require("aws-cdk-lib");

const stack = new cdk.Stack(new cdk.App(), "Imaged", {
  synthesizer: new cdk.DefaultStackSynthesizer({ qualifier: "images", generateBootstrapVersionRule: false }),
});
const asset = new cdk.aws_ecr_assets.DockerImageAsset(stack, "Image", {
  directory: "image",
  file: "Containerfile",
  target: "release",
  buildArgs: { WORD: "an argument" },
});
new cdk.aws_ssm.StringParameter(stack, "Uri", { stringValue: asset.imageUri });
new cdk.CfnOutput(stack, "Tag", { value: asset.imageTag });
