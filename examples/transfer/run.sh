#!/usr/bin/env bash
# The experiment of docs/experiment.md: run.sh train|measure [FOLDER].
# Each part can be stopped, and goes on when it is given again.
set -euo pipefail
here=$(dirname "$0")
run=${2:-runs/transfer}

# Starts `aitai ARGUMENTS` in a folder, or goes on with what is there.
once() {
    local out=$1
    shift
    if [ -f "$out/run.json" ]; then
        aitai run --resume --out "$out"
    else
        aitai "$@" --out "$out"
    fi
}

# Each arm has a seed of its own, so no two episodes share a brief or a training seed.
arm() {
    local name=$1 seed=$2 episodes=$3
    shift 3
    once "$run/evals/$name" eval "$run" --family triage --sealed --set evaluation.items=64 \
        --seed "$seed" --episodes "$episodes" "$@"
}

case ${1:-} in
train)
    once "$run" run --preset laptop --seed 1 --set job.stages=rl --set evaluation.dev_items=0 \
        --set inner_trainers.torch.dtype=float32 --set outer_trainers.torch.dtype=float32
    python "$here/analyse.py" fixed "$run" > "$run/fixed.toml"
    ;;
measure)
    arm trained 11 16 --checkpoint 30
    arm untrained 12 16 --checkpoint 0
    arm random 13 16 --agent random
    arm fixed 14 16 --agent fixed --config "$run/fixed.toml"
    arm starter 15 4 --agent starter
    arm noop 16 2 --agent noop
    aitai report "$run"
    ;;
*)
    echo "Usage: $0 train|measure [FOLDER]" >&2
    exit 2
    ;;
esac
python "$here/analyse.py" tables "$run"
