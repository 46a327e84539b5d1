name: Deploy
on:
  pull_request:
    branches: [main]
    types: [opened, synchronize, reopened, closed]

permissions: {contents: read, id-token: write, pull-requests: write, actions: read}

env:
  STACK: prod:web
  TEMPLATE: web.yaml
  AWS_REGION: eu-west-1
  HEAD: ${{ github.event.pull_request.head.sha }}
  NUMBER: ${{ github.event.pull_request.number }}

jobs:
  stackledger:
    name: ${{ github.event.pull_request.merged && 'apply' || 'plan' }}
    if: github.event.action != 'closed' || github.event.pull_request.merged
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/stackledger
          key: stackledger-${{ vars.STACKLEDGER_REV }}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$GIT" --rev "$REV" stackledger
        env:
          GIT: ${{ vars.STACKLEDGER_GIT }}
          REV: ${{ vars.STACKLEDGER_REV }}
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          aws-region: ${{ env.AWS_REGION }}
          role-to-assume: ${{ github.event.pull_request.merged && vars.DEPLOY_ROLE || vars.PLAN_ROLE }}

      - name: Plan, and comment
        if: ${{ !github.event.pull_request.merged }}
        env:
          GH_TOKEN: ${{ github.token }}
          STACKLEDGER_KEY: ${{ secrets.STACKLEDGER_KEY }}
          STACKLEDGER_LEDGER: ${{ secrets.STACKLEDGER_LEDGER_READER }}
        run: |
          stackledger plan "$STACK" "$TEMPLATE" --out "$RUNNER_TEMP/saved.plan" --format markdown > "$RUNNER_TEMP/plan.md"
          gh pr comment "$NUMBER" --body-file "$RUNNER_TEMP/plan.md"
      - if: ${{ !github.event.pull_request.merged }}
        uses: actions/upload-artifact@v4
        with:
          name: plan-${{ env.HEAD }}
          path: ${{ runner.temp }}/saved.plan

      - name: Apply the plan that was reviewed
        if: github.event.pull_request.merged
        env:
          APPROVER: ${{ github.event.pull_request.merged_by.login }}
          GH_TOKEN: ${{ github.token }}
          STACKLEDGER_KEY: ${{ secrets.STACKLEDGER_KEY }}
          STACKLEDGER_LEDGER: ${{ secrets.STACKLEDGER_LEDGER }}
          TITLE: ${{ github.event.pull_request.title }}
        run: |
          # Any run can upload an artifact of this name, so take only one from this pull request's own commit.
          run=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=plan-$HEAD" --jq '
            [.artifacts[].workflow_run | select(.head_sha == env.HEAD and .head_repository_id == .repository_id) | .id]
            | max // error("this commit has no saved plan")')
          gh run download "$run" --name "plan-$HEAD" --dir "$RUNNER_TEMP"
          stackledger deploy --plan "$RUNNER_TEMP/saved.plan" --yes --wait 600 \
            -m "$TITLE" --approver "$APPROVER" --ticket "#$NUMBER"
