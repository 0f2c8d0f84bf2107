name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    # The tests unpack Debian 12's own CUDA packages.
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory "$PWD"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  windows:
    runs-on: windows-latest
    steps:
      - uses: actions/checkout@v5
      - run: cargo test --locked

  action:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: echo 'cuda = "12.8"' > crates/cudascout-cli/tests/projects/cudascout.toml
      - id: cuda
        uses: ./
        with:
          project: crates/cudascout-cli/tests/projects
      - run: '"$CUDA/bin/nvcc" crates/cudascout-cli/tests/projects/version.cu && ./a.out'
        env:
          CUDA: ${{ steps.cuda.outputs.cuda-home }}
