Parameters:
  Cidr: {Type: String, Default: 10.1.0.0/16}
  Env: {Type: String, Default: prod}
  Password: {Type: String, NoEcho: true, Default: second-secret}
Mappings:
  Limits:
    Jobs: {Timeout: 60}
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
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: 0.0.0.0/0}
  Jobs:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: !FindInMap [Limits, Jobs, Timeout]
      DelaySeconds: !If [IsProd, 0, 5]
  Files:
    Type: AWS::S3::Bucket
    Properties: {BucketName: shop-files-2}
  Alerts:
    Type: AWS::SNS::Topic
    Condition: IsProd
    Properties: {DisplayName: !GetAtt Jobs.QueueName}
  Bulletin:
    Type: AWS::SNS::Topic
    Properties: {DisplayName: news}
  Worker:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {Service: lambda.amazonaws.com}}]
      ManagedPolicyArns: ["arn:aws:iam::aws:policy/ReadOnlyAccess"]
      Policies:
        - PolicyName: work
          PolicyDocument:
            Statement:
              - {Effect: Allow, Action: ["s3:GetObject", "s3:PutObject"], Resource: "arn:aws:s3:::shop/*"}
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
        start --port 8080
        check
  Settings:
    Type: AWS::SSM::Parameter
    Properties: {Type: String, Value: '{"retries": 5, "hosts": ["a", "c", "b"]}'}
Outputs:
  Group: {Value: !GetAtt Web.GroupId, Export: {Name: shop-group}}
