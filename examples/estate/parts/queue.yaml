Description: A queue, and another for the messages that keep failing.

Parameters:
  RetentionSeconds: {Type: Number}

Resources:
  Failed:
    Type: AWS::SQS::Queue

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: !Ref RetentionSeconds
      RedrivePolicy: {deadLetterTargetArn: !GetAtt Failed.Arn, maxReceiveCount: 5}

Outputs:
  Url:
    Value: !Ref Queue
