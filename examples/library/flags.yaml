Parameters:
  Checkout: {Type: String, AllowedValues: ["on", "off"]}
Resources:
  NewCheckout:
    Type: Example::Flags::Flag
    Properties: {State: !Ref Checkout}
Outputs:
  File: {Value: !Ref NewCheckout}
