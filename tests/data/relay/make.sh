#!/bin/bash
# Makes the certificates for the relay's tests. Their keys protect nothing.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
touch "$work/index"
cat >"$work/config" <<END
[ca]
default_ca = test
[test]
database = $work/index
new_certs_dir = $work
rand_serial = yes
unique_subject = no
default_md = sha256
copy_extensions = copy
policy = any
[any]
commonName = supplied
END

for key in ca.key key.pem; do
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out $key
done

# issue NAME KEY FIRST_YEAR LAST_YEAR SIGNER EXTENSION...
issue() {
    local name=$1 key=$2 first=$3 last=$4 signer=$5 extensions=()
    for extension in "${@:6}"; do extensions+=(-addext "$extension"); done
    openssl req -new -key "$key" -subj "/CN=$name" "${extensions[@]}" -out "$work/request"
    # shellcheck disable=SC2086
    openssl ca -batch -notext -config "$work/config" $signer -in "$work/request" -out "$name.pem" \
        -startdate "${first}0101000000Z" -enddate "${last}0101000000Z"
}
by_ca="-cert ca.pem -keyfile ca.key"
local_names=subjectAltName=DNS:localhost,IP:127.0.0.1
authority=basicConstraints=critical,CA:TRUE

issue ca ca.key 2020 2120 "-selfsign -keyfile ca.key" $authority keyUsage=critical,keyCertSign
issue broker key.pem 2020 2120 "$by_ca" $local_names
issue client key.pem 2020 2120 "$by_ca" extendedKeyUsage=clientAuth
issue expired key.pem 2020 2021 "$by_ca" $local_names
issue future key.pem 2119 2120 "$by_ca" $local_names
issue elsewhere key.pem 2020 2120 "$by_ca" subjectAltName=DNS:mq.invalid
issue self-signed key.pem 2020 2120 "-selfsign -keyfile key.pem" $authority $local_names
issue self-signed-expired key.pem 2020 2021 "-selfsign -keyfile key.pem" $authority $local_names
# Without an extension, OpenSSL 3.0 makes a certificate of version 1.
openssl req -new -key key.pem -subj /CN=v1 |
    openssl x509 -req -CA ca.pem -CAkey ca.key -set_serial 9 -days 36500 -out version-1.pem
openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-521 -out p521.key
openssl ec -in key.pem -aes128 -passout pass:test -out locked.key
chmod 644 ./*.pem ./*.key
