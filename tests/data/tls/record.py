#!/usr/bin/env python3
"""Records the sessions in this folder: OpenSSL 3 talks to itself through memory.

A .session file is a row of writes: the sender (0 client, 1 broker), a 16-bit length, and the bytes.
In all but one, a client logs in with AMQP 0-9-1 and publishes "body 0" to "body 11", one to a write.
"""

import ctypes as c
import struct
import subprocess
import tempfile
from pathlib import Path

HERE, LIBRARY, LOG = Path(__file__).parent, c.CDLL("libssl.so.3"), []
SET_SERVER_NAME, SET_GROUPS, SET_MAX_VERSION = 55, 92, 124
log_line = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p)(lambda _, line: LOG.append(line))


def call(name, *args):
    function = getattr(LIBRARY, name)
    function.restype = c.c_long
    return function(*(c.c_long(arg) if isinstance(arg, int) else arg for arg in args))


def frame(kind, channel, payload):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


def method(channel, group, number, args):
    return frame(1, channel, struct.pack(">HH", group, number) + args)


def long(text):
    return struct.pack(">I", len(text)) + text


def publish(body):
    header = struct.pack(">HHQH", 60, 0, len(body), 0)
    return method(1, 60, 40, b"\0\0\0\4jobs\0") + frame(2, 1, header) + frame(3, 1, body)


TUNING = struct.pack(">HIH", 2047, 131072, 60)
SCRIPT = [
    (0, b"AMQP\0\0\x09\1"),
    (1, method(0, 10, 10, b"\0\x09" + long(b"") + long(b"PLAIN") + long(b"en_US"))),
    (0, method(0, 10, 11, long(b"") + b"\5PLAIN" + long(b"\0app\0open-sesame") + b"\5en_US")),
    (1, method(0, 10, 30, TUNING)),
    (0, method(0, 10, 31, TUNING) + method(0, 10, 40, b"\1/\0\0")),
    (1, method(0, 10, 41, b"\0")),
    (0, method(1, 20, 10, b"\0")),
    (1, method(1, 20, 11, long(b""))),
    *((0, publish(b"body %d" % number)) for number in range(12)),
    (0, method(0, 10, 50, b"\0\xc8\2OK\0\0\0\0")),
    (1, method(0, 10, 51, b"")),
]


def performative(code, *fields, payload=b""):
    body = b"\0\x53%c\xc0%c%c" % (code, len(b"".join(fields)) + 1, len(fields)) + b"".join(fields) + payload
    return struct.pack(">IBBH", len(body) + 8, 2, 0, 0) + body


SETUP = b"AMQP\0\1\0\0" + performative(0x10, b"\xa1\1c")
AMQP_1_0 = [
    (0, SETUP + performative(0x11, b"\x40", b"\x43", b"\x52\x09", b"\x52\x09")),
    (1, SETUP + performative(0x11, b"\x60\0\0", b"\x43", b"\x52\x09", b"\x52\x09")),
    (0, performative(0x12, b"\xa1\1l", b"\x43", b"\x42")),
    (1, performative(0x12, b"\xa1\1l", b"\x43", b"\x41")),
    (0, performative(0x14, b"\x43", b"\x43", b"\xa0\1t", b"\x43", b"\x41", payload=b"\0\x53\x75\xa0\6body 0")),
]


def contexts(version, cipher=None):
    pair = [call("SSL_CTX_new", call("TLS_method")) for _ in range(2)]
    call("SSL_CTX_set_keylog_callback", pair[0], log_line)
    call("SSL_CTX_ctrl", pair[0], SET_MAX_VERSION, version, 0)
    if cipher:
        call("SSL_CTX_set_cipher_list" if version == 0x303 else "SSL_CTX_set_ciphersuites", pair[0], cipher)
    call("SSL_CTX_use_certificate_file", pair[1], PEM, 1)
    call("SSL_CTX_use_PrivateKey_file", pair[1], PEM, 1)
    return pair


def record(name, pair, before=lambda client, broker: None, midway=lambda client, broker: None, script=SCRIPT):
    ends, writes, buffer = [call("SSL_new", context) for context in pair], [], c.create_string_buffer(65536)
    for end in ends:
        call("SSL_set_bio", end, call("BIO_new", call("BIO_s_mem")), call("BIO_new", call("BIO_s_mem")))
    call("SSL_set_connect_state", ends[0])
    call("SSL_set_accept_state", ends[1])
    call("SSL_ctrl", ends[0], SET_SERVER_NAME, 0, b"mq.example.com")

    def exchange():
        for side in [0, 1] * 6:
            call("SSL_read", ends[side], buffer, len(buffer))
            count = c.c_int(call("BIO_read", call("SSL_get_wbio", ends[side]), buffer, len(buffer))).value
            if count > 0:
                writes.append(struct.pack(">BH", side, count) + buffer[:count])
                call("BIO_write", call("SSL_get_rbio", ends[1 - side]), buffer, count)

    before(*ends)
    exchange()
    for side, data in script:
        if b"body 4" in data or b"body 8" in data:
            midway(*ends)
            exchange()
        call("SSL_write", ends[side], data, len(data))
        exchange()
    if name:
        assert not name.endswith("resumed") or call("SSL_session_reused", ends[0]) & 1
        (HERE / f"{name}.session").write_bytes(b"".join(writes))
    return call("SSL_get1_session", ends[0])


with tempfile.NamedTemporaryFile() as pem:
    PEM = pem.name.encode()
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=mq.example.com"
    pem.write(subprocess.run([*request.split(), "-keyout", "-"], check=True, capture_output=True).stdout)
    pem.flush()

    for name, pair in [
        ("1.2-resumed", contexts(0x303, b"ECDHE-ECDSA-AES256-GCM-SHA384")),
        ("1.3-resumed", contexts(0x304, b"TLS_AES_256_GCM_SHA384")),
    ]:
        session = record(None, pair)
        record(name, pair, before=lambda client, _: call("SSL_set_session", client, session))
    record("1.2-chacha20", contexts(0x303, b"ECDHE-ECDSA-CHACHA20-POLY1305"))
    record("1.2-renegotiated", contexts(0x303, b"ECDHE-ECDSA-AES128-GCM-SHA256"),
           midway=lambda _, broker: call("SSL_renegotiate", broker))
    record("1.2-cbc", contexts(0x303, b"ECDHE-ECDSA-AES128-SHA256"))
    record("1.3-key-updates", contexts(0x304, b"TLS_AES_128_GCM_SHA256"),
           midway=lambda client, _: call("SSL_key_update", client, 1))

    def retry_and_pad(client, broker):
        call("SSL_ctrl", broker, SET_GROUPS, 0, b"P-384")
        call("SSL_set_block_padding", client, 128)
        call("SSL_set_alpn_protos", client, b"\4amqp", 5)

    record("1.3-retried-padded-alpn", contexts(0x304, b"TLS_CHACHA20_POLY1305_SHA256"), before=retry_and_pad)
    record("1.3-amqp-1.0", contexts(0x304), script=AMQP_1_0)
    record("1.3-untrusted", contexts(0x304), before=lambda client, _: call("SSL_set_verify", client, 1, 0))

(HERE / "sessions.keys").write_bytes(b"".join(line + b"\n" for line in LOG if not line.startswith(b"EXPORTER")))
