#!/usr/bin/env bash
# Makes an environment with the extra `features`, which takes all else from .venv.
# PyPI's torchvision needs a CUDA build of torch, of several GB, so conda-forge's CPU builds are used.
set -euo pipefail
base=$(cd "$(dirname "$0")/.." && pwd)/.venv
target=$1
python=$("$base/bin/python" -c 'import sys; print(*sys.version_info[:2], sep=".")')

rm -rf "$target"
micromamba create -y -q -p "$target" -c conda-forge "python=$python" 'torchvision=0.28.0=cpu*' 'pytorch=*=cpu*'
echo "import site; site.addsitedir('$base/lib/python$python/site-packages')" \
    > "$target/lib/python$python/site-packages/base.pth"
"$target/bin/python" -m pip install --quiet --no-compile timm==1.0.32 transformers==5.27.1
touch "$target/installed"
