name: Set up CUDA with cudascout
description: Installs cudascout and the project's locked CUDA toolkit, and points later steps at it
branding:
  icon: cpu
  color: green

inputs:
  project:
    description: The folder of cudascout.toml
    default: .

outputs:
  cuda-home:
    description: The toolkit, in the shape of /usr/local/cuda
    value: ${{ steps.install.outputs.cuda-home }}

runs:
  using: composite
  steps:
    - id: keys
      shell: bash
      env:
        PROJECT: ${{ inputs.project }}
      run: bash "$GITHUB_ACTION_PATH/action/setup.sh" keys
    - uses: actions/cache@v4
      with:
        path: ${{ runner.tool_cache }}/cudascout/command
        key: ${{ steps.keys.outputs.command }}
    - uses: actions/cache@v4
      with:
        path: |
          ${{ runner.tool_cache }}/cudascout/data/locked-v1
          ${{ runner.tool_cache }}/cudascout/data/compilers-v1
        key: ${{ steps.keys.outputs.toolkit }}
    - id: install
      shell: bash
      env:
        PROJECT: ${{ inputs.project }}
      run: bash "$GITHUB_ACTION_PATH/action/setup.sh" install
