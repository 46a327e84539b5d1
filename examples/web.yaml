AWSTemplateFormatVersion: "2010-09-09"
Description: A guest book. A function behind a URL keeps entries in a table and pictures in a bucket.

Parameters:
  Env:
    Type: String
    Default: dev
    AllowedValues: [dev, prod]
    Description: Production gets backups, longer logs and an alarm.

Conditions:
  IsProd: !Equals [!Ref Env, prod]

Resources:
  Entries:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: id, AttributeType: S}]
      KeySchema: [{AttributeName: id, KeyType: HASH}]
      PointInTimeRecoverySpecification:
        PointInTimeRecoveryEnabled: !If [IsProd, true, false]

  Pictures:
    Type: AWS::S3::Bucket

  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !If [IsProd, 90, 7]

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: guest-book
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:Scan]
                Resource: !GetAtt Entries.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub ${Pictures.Arn}/*
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn

  App:
    Type: AWS::Lambda::Function
    Properties:
      Runtime: python3.13
      Handler: index.handler
      Role: !GetAtt Role.Arn
      LoggingConfig: {LogGroup: !Ref Logs}
      Environment:
        Variables:
          TABLE: !Ref Entries
          BUCKET: !Ref Pictures
      Code:
        ZipFile: |
          import os
          import boto3

          def handler(event, context):
              page = boto3.client("dynamodb").scan(TableName=os.environ["TABLE"], Limit=20)
              return {"entries": page["Items"]}

  Endpoint:
    Type: AWS::Lambda::Url
    Properties:
      TargetFunctionArn: !GetAtt App.Arn
      AuthType: AWS_IAM

  Alerts:
    Type: AWS::SNS::Topic
    Condition: IsProd

  Errors:
    Type: AWS::CloudWatch::Alarm
    Condition: IsProd
    Properties:
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref App}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      Threshold: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      AlarmActions: [!Ref Alerts]

  PublishedUrl:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /${AWS::StackName}/url
      Type: String
      Value: !GetAtt Endpoint.FunctionUrl

Outputs:
  Url:
    Value: !GetAtt Endpoint.FunctionUrl
  Bucket:
    Value: !Ref Pictures
