#!/usr/bin/env bash
# Downloads a Hugging Face model whose weights are one safetensors file. Run it again to resume.
#
#     [HF_ENDPOINT=URL] tools/download_model.sh OWNER/NAME FOLDER
set -euo pipefail

if [[ $# -ne 2 ]]; then
  echo "usage: download_model.sh OWNER/NAME FOLDER" >&2
  exit 2
fi
endpoint=${HF_ENDPOINT:-https://huggingface.co}
address=${endpoint%/}/$1/resolve/main
folder=$2

# Appends to NAME.part and prints the HTTP status. The speed limit ends a transfer that has stalled.
transfer() {
  curl --location --fail --continue-at - --progress-bar --connect-timeout 30 --speed-limit 1 --speed-time 120 \
    --write-out '%{http_code}' --output "$folder/$1.part" "$address/$1"
}

# A file gets its name only when it is whole.
fetch() {
  local name=$1 need=$2 status code
  [[ ! -f $folder/$name ]] || return 0
  echo "Downloading $name" >&2
  for _ in 1 2 3 4; do
    code=0
    status=$(transfer "$name") || code=$?
    if [[ $status == 416 || $code == 33 ]]; then
      # The server cannot continue from here, so the part may belong to another version of the file.
      rm -f "$folder/$name.part"
    elif [[ $code == 0 ]]; then
      mv "$folder/$name.part" "$folder/$name"
      return 0
    elif [[ $status == 404 && $need == optional ]]; then
      return 0
    elif [[ $status == 40? ]]; then
      echo "download_model.sh: $address/$name: HTTP status $status. Check the model's name and HF_ENDPOINT." >&2
      exit 1
    fi
  done
  echo "download_model.sh: $address/$name: the transfer failed. Run the command again to resume." >&2
  exit 1
}

mkdir -p "$folder"
fetch config.json required
fetch generation_config.json optional
fetch tokenizer_config.json required
fetch tokenizer.json required
fetch model.safetensors required
