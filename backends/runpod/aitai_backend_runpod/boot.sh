# The first process of a pod. It lets the run's key in, and ends the pod when the controller is gone.
# The braces make bash read all of it before anything in it can read the same input.
{
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
home="$HOME/.aitai"
mkdir -p "$home"
echo "$AITAI_PUBLIC_KEY" > "$home/authorized_keys"
# An image may hold host keys that all its pods share.
[ -f "$home/host_key" ] || ssh-keygen -q -t ed25519 -N "" -f "$home/host_key"

# What the image set up for CUDA and for Python. The pod's own key is not among it.
for name in PATH LD_LIBRARY_PATH CUDA_HOME UCX_HOME HF_HUB_ETAG_TIMEOUT HF_HUB_DOWNLOAD_TIMEOUT; do
    [ -z "${!name}" ] || printf "export %s='%s'\n" "$name" "${!name}"
done > "$home/environment"

as_root mkdir -p /run/sshd
# sshd refuses an account that has never had a password, even for a key.
[ "$(id -u)" = 0 ] || sudo usermod -p '*' "$(id -un)"
as_root env -i "$(command -v sshd || echo /usr/sbin/sshd)" -f /dev/null -h "$home/host_key" \
    -o "AuthorizedKeysFile=$home/authorized_keys" -o StrictModes=no -o PidFile=none \
    -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no

wait_for_silence

# Leaving would only stop the pod, and a stopped pod is still billed for its disk.
while true; do
    curl -fsS -m 30 -X DELETE -H "Authorization: Bearer $RUNPOD_API_KEY" \
        "$AITAI_API/v2/pods/$RUNPOD_POD_ID" || runpodctl remove pod "$RUNPOD_POD_ID"
    sleep 30
done
} < /dev/null
