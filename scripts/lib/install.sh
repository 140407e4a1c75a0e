# Installs what is missing on Debian or Ubuntu. Sourced by the other scripts.

TOOLS=${STEWARD_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/steward-tools}
PATH=$TOOLS/rust/bin:$TOOLS/node/bin:$PATH:$HOME/.cargo/bin:$TOOLS/bin

need_packages() {
  local package missing=() sudo=()
  for package; do
    [ "$(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# need_conda NAME SPEC [OPTION...]: a program that Debian lacks, or has only in an old version, goes to $TOOLS/NAME.
need_conda() {
  [ ! -e "$TOOLS/$1/.installed" ] || return 0
  if ! command -v micromamba >/dev/null; then
    need_packages curl ca-certificates
    curl -fsSL --create-dirs -o "$TOOLS/bin/micromamba" \
      "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-$(uname -m | sed s/x86_64/64/)"
    chmod +x "$TOOLS/bin/micromamba"
  fi
  echo "Installing $2" >&2
  micromamba create -q -y -p "$TOOLS/$1" -c conda-forge "${@:2}" >&2
  touch "$TOOLS/$1/.installed"
  hash -r
}

# need_npm NAME SPEC
need_npm() {
  [ ! -e "$TOOLS/$1/.installed" ] || return 0
  echo "Installing $2" >&2
  npm install --prefix "$TOOLS/$1" --silent --no-audit --no-fund "$2" >&2
  touch "$TOOLS/$1/.installed"
}

# need_pip NAME SPEC...
need_pip() {
  [ ! -e "$TOOLS/$1/.installed" ] || return 0
  need_packages python3-venv
  echo "Installing ${*:2}" >&2
  python3 -m venv "$TOOLS/$1"
  "$TOOLS/$1/bin/pip" install -q --disable-pip-version-check "${@:2}" >&2
  touch "$TOOLS/$1/.installed"
}

# The default English name model, in $MODEL.
need_model() {
  MODEL=$TOOLS/models/distilbert-NER
  [ ! -e "$MODEL/.installed" ] || return 0
  need_packages curl ca-certificates
  echo "Downloading dslim/distilbert-NER" >&2
  curl -fsSL --retry 3 --create-dirs -o "$MODEL/#1" \
    "${HF_ENDPOINT:-https://huggingface.co}/dslim/distilbert-NER/resolve/main/{config.json,vocab.txt,model.safetensors}"
  touch "$MODEL/.installed"
}

# has_version PROGRAM MINIMUM
has_version() {
  local found
  found=$("$1" --version 2>/dev/null | grep -oE '[0-9]+\.[0-9]+' | head -n 1) || return 1
  printf '%s\n' "$2" "$found" | sort -C -V
}

need_command_line_build() {
  need_packages build-essential pkg-config ca-certificates
  has_version cargo 1.95 || need_conda rust 'rust>=1.95'
}

need_desktop_build() {
  need_command_line_build
  need_packages libwebkit2gtk-4.1-dev libayatana-appindicator3-dev librsvg2-dev
  has_version node 22.13 || need_conda node 'nodejs>=22.13'
}
