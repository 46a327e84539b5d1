Description: Takes orders from a queue, and announces those that it has stored.

Parameters:
  Env: {Type: String}
  RetentionSeconds: {Type: Number, Default: 3600}

Resources:
  Inbox:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: parts/queue.yaml
      Parameters: {RetentionSeconds: !Ref RetentionSeconds}

  Placed:
    Type: AWS::SNS::Topic

  Settings:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /shop/${Env}/orders
      Type: String
      Value: !Sub
        - queue=${Inbox.Outputs.Url} table=${Table} subnets=${Subnets} group=${Group}
        - Table: !ImportValue {"Fn::Sub": "${Env}-orders-table"}
          Subnets: !ImportValue {"Fn::Sub": "${Env}-subnets"}
          Group: !ImportValue {"Fn::Sub": "${Env}-data-clients"}

Outputs:
  InboxUrl:
    Value: !GetAtt Inbox.Outputs.Url
