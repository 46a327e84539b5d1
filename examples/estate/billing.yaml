Description: Writes an invoice for each request in its queue.

Parameters:
  Env: {Type: String}
  RetentionSeconds: {Type: Number, Default: 3600}

Resources:
  Inbox:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: parts/queue.yaml
      Parameters: {RetentionSeconds: !Ref RetentionSeconds}

  Settings:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /shop/${Env}/billing
      Type: String
      Value: !Sub
        - queue=${Inbox.Outputs.Url} bucket=${Bucket}
        - Bucket: !ImportValue {"Fn::Sub": "${Env}-invoices-bucket"}

Outputs:
  InboxUrl:
    Value: !GetAtt Inbox.Outputs.Url
