Description: A team's database, with a role for its application and one for its reports.

Parameters:
  Connection:
    Type: String
    NoEcho: true
    Description: postgres://USER:PASSWORD@HOST:PORT/postgres, for a role that may create roles and databases.
  Team:
    Type: String
    Default: shop
  AppPassword:
    Type: String
    NoEcho: true
  ReportsPassword:
    Type: String
    NoEcho: true

Resources:
  Readers:
    Type: Postgres::Server::Role
    Properties:
      Connection: !Ref Connection
      Name: !Sub ${Team}_readers
  App:
    Type: Postgres::Server::Role
    Properties:
      Connection: !Ref Connection
      Name: !Sub ${Team}_app
      Login: true
      Password: !Ref AppPassword
      Settings:
        statement_timeout: 30s
  Reports:
    Type: Postgres::Server::Role
    Properties:
      Connection: !Ref Connection
      Name: !Sub ${Team}_reports
      Login: true
      Password: !Ref ReportsPassword
      MemberOf: [!Ref Readers]
      Settings:
        default_transaction_read_only: "on"
  Database:
    Type: Postgres::Server::Database
    Properties:
      Connection: !Ref Connection
      Name: !Ref Team
      Owner: !Ref App
      Extensions: [citext]
      Grants:
        - {Role: PUBLIC, Privileges: []}
        - {Role: !Ref Readers, Privileges: [CONNECT]}

Outputs:
  AppUrl:
    Value: !Sub postgres://${App}@${Database.Server}/${Database}
