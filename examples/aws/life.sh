#!/bin/sh
# Takes stack.yaml through its whole life in the AWS account and region that the environment names.
# It needs stackledger and the AWS CLI. If it stops early, `stackledger destroy STACK` in this folder cleans up.
set -eu
cd "$(dirname "$0")"
stack=${1:-life-$(date +%s)}

step() { printf '\n== %s\n' "$1"; }
deploy() { stackledger deploy "$stack" stack.yaml --yes "$@"; }
expect() {
  value=$(aws ssm get-parameter --name "$setting" --query Parameter.Value --output text)
  case $value in
    "$1"*) echo "AWS has: $value" ;;
    *) echo "AWS has '$value', which should start with '$1'" >&2 && exit 1 ;;
  esac
}

step create
stackledger init
deploy -p Greeting=hello -p Generation=one
setting=$(stackledger outputs "$stack" Setting)
expect "hello from $stack-one"

step update
deploy -p Greeting=welcome
expect "welcome from $stack-one"

step replace
deploy -p Generation=two
expect "welcome from $stack-two"

step drift
aws ssm put-parameter --name "$setting" --type String --value edited --overwrite >/dev/null
status=0
stackledger drift "$stack" --exit-code || status=$?
[ "$status" = 3 ] || { echo "drift should exit 3, not $status" >&2 && exit 1; }
deploy --refresh
expect "welcome from $stack-two"

step rollback
stackledger rollback "$stack" --to 1 --yes
expect "hello from $stack-one"
stackledger drift "$stack" --exit-code

step delete
stackledger destroy "$stack" --yes
stackledger history "$stack"
stackledger verify
