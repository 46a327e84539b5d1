Parameters:
  Cidr: {Type: String, Default: 10.0.0.0/16}
  Env: {Type: String, Default: test}
  Password: {Type: String, NoEcho: true, Default: first-secret}
Mappings:
  Limits:
    Jobs: {Timeout: 30}
Conditions:
  IsProd: !Equals [!Ref Env, prod]
Resources:
  Vpc:
    Type: AWS::EC2::VPC
    Properties: {CidrBlock: !Ref Cidr}
  Web:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: web
      VpcId: !Ref Vpc
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 443, ToPort: 443, CidrIp: 10.0.0.0/8}
  Jobs:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: !FindInMap [Limits, Jobs, Timeout]
      DelaySeconds: !If [IsProd, 0, 5]
  Files:
    Type: AWS::S3::Bucket
    Properties: {BucketName: shop-files}
  Archive:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    Properties: {BucketName: shop-archive}
  News:
    Type: AWS::SNS::Topic
    Properties: {DisplayName: news}
  Worker:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Statement:
              - {Effect: Allow, Action: ["s3:GetObject"], Resource: "arn:aws:s3:::shop/*"}
              - {Effect: Deny, Action: "iam:*", Resource: "*"}
  Script:
    Type: AWS::SSM::Parameter
    Properties:
      Type: String
      Description: !Ref Password
      Value: |
        set -e
        cd /srv
        fetch
        unpack
        start --port 80
        check
  Settings:
    Type: AWS::SSM::Parameter
    Properties: {Type: String, Value: '{"retries": 3, "hosts": ["a", "b"]}'}
Outputs:
  Group: {Value: !GetAtt Web.GroupId, Export: {Name: shop-group}}
