Description: What the services store, and the security group that their clients join.

Parameters:
  Env: {Type: String}

Resources:
  Orders:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: id, AttributeType: S}]
      KeySchema: [{AttributeName: id, KeyType: HASH}]

  Invoices:
    Type: AWS::S3::Bucket

  Clients:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Clients of the shop's data
      VpcId: !ImportValue {"Fn::Sub": "${Env}-vpc"}

Outputs:
  OrdersTable:
    Value: !Ref Orders
    Export: {Name: !Sub "${Env}-orders-table"}
  InvoicesBucket:
    Value: !Ref Invoices
    Export: {Name: !Sub "${Env}-invoices-bucket"}
  ClientGroup:
    Value: !GetAtt Clients.GroupId
    Export: {Name: !Sub "${Env}-data-clients"}
