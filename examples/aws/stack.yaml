Description: A few small resources, served through service APIs and through Cloud Control.

Parameters:
  Greeting:
    Type: String
    Default: hello
  Generation:
    Type: String
    Default: one
    Description: It is part of the bus's name, so a change replaces the bus.

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      MessageRetentionPeriod: 60

  Bus:
    Type: AWS::Events::EventBus
    Properties:
      Name: !Sub ${AWS::StackName}-${Generation}
      Description: !Ref Greeting

  Setting:
    Type: AWS::SSM::Parameter
    Properties:
      Type: String
      Value: !Sub ${Greeting} from ${Bus} to ${Queue.QueueName}

Outputs:
  Setting:
    Value: !Ref Setting
  Value:
    Value: !GetAtt Setting.Value
