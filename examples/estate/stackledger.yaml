# stackledger deploy --all examples/estate --env rehearsal
name: shop

defaults:
  region: eu-west-1
  tags: {Project: shop}

environments:
  rehearsal:
    target: sandbox
    parameters: {Env: rehearsal}
  prod:
    account: "111122223333"
    profile: shop-prod
    parameters: {Env: prod, RetentionSeconds: 1209600}

# Each of these is in both environments. Their imports put them in order.
stacks:
  network: {template: network.yaml}
  data: {template: data.yaml}
  orders: {template: orders.yaml}
  billing: {template: billing.yaml}

  prod:network:
    parameters: {Cidr: 10.20.0.0/16}
