Description: A resource from a plugin in plain Python.

Parameters:
  Text: {Type: String, Default: water the plants}

Resources:
  Reminder:
    Type: Example::Notes::Note
    Properties:
      Text: !Ref Text

Outputs:
  Id: {Value: !Ref Reminder}
  Words: {Value: !GetAtt Reminder.Words}
