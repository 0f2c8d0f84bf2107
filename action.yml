name: Set up CUDA with cudascout
description: Installs cudascout and the project's locked CUDA toolkit, points later steps at it, and caches what they compile
branding:
  icon: cpu
  color: green

inputs:
  project:
    description: The folder of cudascout.toml
    default: .
  program:
    description: A cudascout program to use, as a path or a name on PATH. Without one, it is built with Cargo
    default: ""
  cache:
    description: Whether to compile through cudascout's cache, and to keep that from one run to the next
    default: "true"
  cache-size:
    description: The most that the cache may take
    default: 2G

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
        JOB_INDEX: ${{ strategy.job-index }}
      run: bash "$GITHUB_ACTION_PATH/action/setup.sh" keys
    - if: inputs.program == ''
      uses: actions/cache@v5
      with:
        path: ${{ steps.keys.outputs.folder }}/command
        key: ${{ steps.keys.outputs.command }}
    - uses: actions/cache@v5
      with:
        path: |
          ${{ steps.keys.outputs.folder }}/data/locked-v1
          ${{ steps.keys.outputs.folder }}/data/compilers-v1
        key: ${{ steps.keys.outputs.toolkit }}
    - if: inputs.cache == 'true'
      uses: actions/cache@v5
      with:
        path: ${{ steps.keys.outputs.folder }}/data/kernels-v3
        # A saved cache never changes, so each run saves a new one, and starts from the latest.
        key: ${{ steps.keys.outputs.kernels }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.keys.outputs.kernels }}
    - id: install
      shell: bash
      env:
        PROJECT: ${{ inputs.project }}
        PROGRAM: ${{ inputs.program }}
        CACHE: ${{ inputs.cache }}
        CACHE_SIZE: ${{ inputs.cache-size }}
      run: bash "$GITHUB_ACTION_PATH/action/setup.sh" install
