Transform: AWS::Serverless-2016-10-31
Description: A function that greets, fed by a queue and allowed to write to a table.

Parameters:
  Greeting: {Type: String, Default: Hello}

Globals:
  Function: {Runtime: python3.12, Timeout: 10}

Resources:
  Visits:
    Type: AWS::Serverless::SimpleTable
  Names:
    Type: AWS::SQS::Queue
  Greeter:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: greeter/
      Handler: greeter.handle
      AutoPublishAlias: live
      Environment:
        Variables: {GREETING: !Ref Greeting, TABLE: !Ref Visits}
      Policies:
        - Version: "2012-10-17"
          Statement: [{Effect: Allow, Action: "dynamodb:PutItem", Resource: !GetAtt Visits.Arn}]
      Events:
        Queued:
          Type: SQS
          Properties: {Queue: !GetAtt Names.Arn}
        Hourly:
          Type: Schedule
          Properties: {Schedule: rate(1 hour)}

Outputs:
  Function: {Value: !Ref Greeter}
