Description: A static site, released by switching a symlink. Point a web server at ROOT/current.

Parameters:
  Root:
    Type: String
    Default: www
    Description: A folder to make. A relative path starts at this template.
  Release:
    Type: String
    Default: v1
    AllowedPattern: "[A-Za-z0-9][A-Za-z0-9._-]*"

# No DependsOn is needed: a file comes after its directory, and a symlink after all that it shows.
Resources:
  Home:
    Type: Local::FS::Directory
    Properties:
      Path: !Ref Root
  Folder:
    Type: Local::FS::Directory
    Properties:
      Path: !Sub ${Root}/release-${Release}
  Page:
    Type: Local::FS::File
    Properties:
      Path: !Sub ${Root}/release-${Release}/index.html
      Source: pages/index.html
      Mode: "0644"
  Version:
    Type: Local::FS::File
    Properties:
      Path: !Sub ${Root}/release-${Release}/version.txt
      Content: !Sub "${Release}\n"
  Current:
    Type: Local::FS::Symlink
    Properties:
      Path: !Sub ${Root}/current
      Target: !Sub ${Root}/release-${Release}

Outputs:
  DocumentRoot:
    Value: !Ref Current
