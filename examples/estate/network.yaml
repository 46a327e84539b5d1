Description: A private network with two subnets.

Parameters:
  Env: {Type: String}
  Cidr: {Type: String, Default: 10.0.0.0/16}

Resources:
  Vpc:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: !Ref Cidr

  SubnetA:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: !Select [0, !Cidr [!Ref Cidr, 2, 8]]
      AvailabilityZone: !Select [0, !GetAZs ""]

  SubnetB:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Vpc
      CidrBlock: !Select [1, !Cidr [!Ref Cidr, 2, 8]]
      AvailabilityZone: !Select [1, !GetAZs ""]

Outputs:
  VpcId:
    Value: !Ref Vpc
    Export: {Name: !Sub "${Env}-vpc"}
  Subnets:
    Value: !Join [",", [!Ref SubnetA, !Ref SubnetB]]
    Export: {Name: !Sub "${Env}-subnets"}
