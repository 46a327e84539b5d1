Description: A resource from a plugin on cloudformation-cli-python-lib.

Parameters:
  Colour: {Type: String, Default: green}

Resources:
  Urgent:
    Type: Example::Notes::Label
    Properties:
      Colour: !Ref Colour

Outputs:
  Id: {Value: !Ref Urgent}
