// Sends a custom resource's answer. It has the interface of the module that CloudFormation provides.

exports.SUCCESS = "SUCCESS";
exports.FAILED = "FAILED";

exports.send = (event, context, status, data, physicalResourceId, noEcho) => {
  const body = JSON.stringify({
    Status: status,
    Reason: `See the log stream ${context.logStreamName}`,
    PhysicalResourceId: physicalResourceId || context.logStreamName,
    StackId: event.StackId,
    RequestId: event.RequestId,
    LogicalResourceId: event.LogicalResourceId,
    NoEcho: Boolean(noEcho),
    Data: data,
  });
  const url = new URL(event.ResponseURL);
  const options = { method: "PUT", headers: { "content-length": Buffer.byteLength(body) } };
  const sent = new Promise((resolve, reject) => {
    const request = require(url.protocol === "http:" ? "http" : "https").request(url, options, (answer) => {
      answer.resume();
      answer.statusCode < 300 ? resolve() : reject(new Error(`HTTP ${answer.statusCode}`));
    });
    request.on("error", reject).end(body);
  });
  return sent
    .catch((error) => console.log("The answer could not be sent:", error.message))
    .then(() => context.done && context.done());
};
