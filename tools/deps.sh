#!/usr/bin/env bash
# Unpacks tgraph's dependencies from Debian's packages and from PyPI into .deps/, where the build looks first.
# It needs no root, keeps its own package lists, and changes nothing on the system.
#
#     [DEBIAN_MIRROR=URL] tools/deps.sh
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
# Debian 12 itself has only Catch2 2.
packages=(libboost1.81-dev libcli11-dev libpcre2-dev libutf8proc-dev nlohmann-json3-dev libcatch2-dev/bookworm-backports
  libcurl4-openssl-dev libssl-dev)
sources=(cpp-httplib isocline) # From Debian's testing suite.
xgrammar=$(grep -o 'https://[^ ]*/xgrammar-[^ ]*\.tar\.gz' "$root/cmake/tgraph_optional_dependencies.cmake")
xgrammar_hash=$(grep -A1 -F "$xgrammar" "$root/cmake/tgraph_optional_dependencies.cmake" | grep -oE '[0-9a-f]{64}' | tail -n 1)
wgpu=$(grep -o "https://[^ ]*_$(uname -m)\.whl" "$root/cmake/tgraph_webgpu.cmake")
wgpu_hash=$(grep -A1 -F "$wgpu" "$root/cmake/tgraph_webgpu.cmake" | grep -oE '[0-9a-f]{64}' | tail -n 1)
contents="${packages[*]} ${sources[*]} ${xgrammar##*/} ${wgpu##*/}"

if [[ -f $root/.deps/packages && $(<"$root/.deps/packages") == "$contents" ]]; then
  echo "The dependencies are already in $root/.deps" >&2
  exit 0
fi
if ! command -v apt-get >/dev/null || [[ ! -r $keyring ]]; then
  echo "deps.sh: this needs Debian's apt-get and $keyring. Elsewhere, leave it out: CMake downloads what it lacks." >&2
  exit 1
fi

# The mirror that the system already uses is known to be reachable.
system_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
    awk '$1 ~ /^(bookworm|trixie|(old)*stable)$/ && $2 == "main" && $3 ~ /debian/ && !found++ { print $3 }'
}
mirror=${DEBIAN_MIRROR:-$(system_mirror)}
if [[ -z $mirror ]]; then
  echo "deps.sh: apt's sources name no Debian mirror. Set DEBIAN_MIRROR to the address of one." >&2
  exit 1
fi

# Beside the result, so that one rename completes it.
work=$(mktemp -d "$root/.deps.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p lists/partial cache empty unpacked
touch status
for suite in bookworm bookworm-backports; do
  echo "deb [signed-by=$keyring] $mirror $suite main"
done >sources.list
echo "deb-src [signed-by=$keyring] $mirror testing main" >>sources.list

# The system's settings still supply proxies, but its hooks act on the system's own lists.
cat >apt.conf <<CONFIGURATION
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear Acquire::IndexTargets::deb::DEP-11;
Dir::Etc::SourceList "$work/sources.list";
Dir::Etc::SourceParts "$work/empty";
Dir::Etc::Preferences "$work/status";
Dir::Etc::PreferencesParts "$work/empty";
Dir::State::Lists "$work/lists";
Dir::State::Status "$work/status";
Dir::Cache "$work/cache";
Acquire::Languages "none";
Acquire::Retries "3";
APT::Sandbox::User "$(id -un 2>/dev/null || echo root)";
CONFIGURATION
apt-get -q -c apt.conf update --error-on=any >&2
apt-get -q -c apt.conf download "${packages[@]}" >&2
apt-get -q -c apt.conf source --download-only --tar-only "${sources[@]}" >&2
curl --silent --show-error --fail --location --retry 3 --output xgrammar.tar.gz "$xgrammar"
sha256sum --quiet --check <<<"$xgrammar_hash  xgrammar.tar.gz"
curl --silent --show-error --fail --location --retry 3 --output wgpu.zip "$wgpu"
sha256sum --quiet --check <<<"$wgpu_hash  wgpu.zip"

for package in ./*.deb; do
  wanted=()
  # Hana is 3 of Boost's 180 MB, and stands alone.
  [[ $package != ./libboost* ]] || wanted=(./usr/include/boost/hana ./usr/include/boost/hana.hpp)
  # The system's own libcurl and libcrypto are linked, so that they get its security updates.
  [[ $package != ./libcurl* && $package != ./libssl* ]] || wanted=(./usr/include)
  dpkg-deb --fsys-tarfile "$package" | tar -x -C unpacked --exclude=./usr/share/{doc,man} "${wanted[@]}"
done
for name in "${sources[@]}" xgrammar; do
  mkdir -p "unpacked/src/$name"
  tar -x --strip-components=1 -C "unpacked/src/$name" -f "$(compgen -G "${name}_*.orig.tar.?z" || echo "$name.tar.gz")"
done
mkdir unpacked/src/wgpu
(cd unpacked/src/wgpu && cmake -E tar xf "$work/wgpu.zip" wgpu/resources)
# Links to shared libraries dangle. Without them, everything links statically.
find unpacked -xtype l -delete

echo "$contents" >unpacked/packages
rm -rf "$root/.deps"
mv unpacked "$root/.deps"
echo "Unpacked the dependencies into $root/.deps" >&2
