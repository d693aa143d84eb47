"""Writes bodies.pcap and shop.desc, in which each body is encoded by its format's usual library.

Run it in this folder, after:
pip install celery backports.zstd brotli lz4 python-snappy grpcio-tools pika pytz
"""

import base64, bz2, collections, dataclasses, datetime as dt, decimal, gzip, json, lzma, pickle
import struct, sys, tempfile, uuid, zlib, zoneinfo

import brotli, celery, grpc_tools, lz4.block, lz4.frame, pika, pytz, snappy
from grpc_tools import protoc

messages = []


def add(name, body, content_type=None, encoding=None, **more):
    properties = pika.BasicProperties(content_type, encoding, message_id=name, **more)
    messages.append((properties, body))


ORDER = {"orderId": "A-1001", "amount": 299.5}
JSON = json.dumps(ORDER).encode()

# Celery's own messages, taken from its transport in memory.
app = celery.Celery(broker="memory://")
with app.connection() as connection:
    for serializer in ["json", "pickle"]:
        for compression in ["gzip", "bzip2", "lzma", "brotli", "zstd"]:
            app.send_task("shop.charge", [ORDER], serializer=serializer, compression=compression)
            sent = connection.default_channel._get("celery")
            add(f"celery-{serializer}-{compression}", base64.b64decode(sent["body"]),
                sent["content-type"], sent["content-encoding"],
                headers={name: sent["headers"][name] for name in ["task", "compression"]})

block = snappy.compress(JSON)
for name, encoding, body in [
    ("snappy", "snappy", block),
    ("snappy-framed", "x-snappy-framed", snappy.StreamCompressor().add_chunk(JSON)),
    ("snappy-java", "snappy", b"\x82SNAPPY\0" + struct.pack(">III", 1, 1, len(block)) + block),
    ("lz4", "lz4", lz4.frame.compress(JSON)),
    ("lz4-sized-block", "lz4", lz4.block.compress(JSON)),
    ("lz4-block", "LZ4", lz4.block.compress(JSON, store_size=False)),
    ("bzip2", "bzip2", bz2.compress(JSON)),
    ("brotli", "br", brotli.compress(JSON)),
    ("xz", "xz", lzma.compress(JSON)),
    ("lzma", "lzma", lzma.compress(JSON, lzma.FORMAT_ALONE)),
    ("raw-deflate", "deflate", zlib.compress(JSON, wbits=-15)),
    ("base64", "base64", base64.encodebytes(JSON)),
    ("gzip-base64", "gzip, base64", base64.b64encode(gzip.compress(JSON, mtime=0))),
]:
    add("encoded-" + name, body, "application/json", encoding)

zeros = bytes(150 << 20)
add("bomb-bzip2", bz2.compress(zeros), None, "bzip2")
add("bomb-brotli", brotli.compress(zeros, quality=5), None, "br")
add("bomb-xz", lzma.compress(zeros, preset=1), None, "xz")


@dataclasses.dataclass
class Item:
    sku: str


shared = ["twice"]
noon = dt.datetime(2024, 3, 15, 12, 30, 5, 250000)
objects = {
    "scalars": (None, True, -1, 70000, -(2**40), 2**100, 0.5, "Grüße\n温度", b"\xff\0"),
    "date": noon.date(),
    "time": noon.time(),
    "naive": noon,
    "offset": noon.replace(tzinfo=dt.timezone(dt.timedelta(hours=-3, minutes=-30))),
    "zoneinfo": noon.replace(tzinfo=zoneinfo.ZoneInfo("Europe/Paris")),
    "pytz": pytz.timezone("Europe/Paris").localize(noon),
    "duration": dt.timedelta(days=1, seconds=90),
    "uuid": uuid.UUID("f47ac10b-58cc-4372-a567-0e02b2c3d479"),
    "decimal": decimal.Decimal("299.50"),
    "collections": [{1}, frozenset({2}), collections.deque([3]), collections.OrderedDict(a=4), bytearray(b"\xff")],
    "shared": [shared, shared],
    "item": Item("KB-87"),
    7: "a key that is a number",
}
for protocol in range(6):
    add(f"pickle-{protocol}", pickle.dumps(objects, protocol), "application/x-python-serialize", "binary")

with tempfile.TemporaryDirectory() as generated:
    flags = ["protoc", "-Iprotos", f"-I{grpc_tools.__path__[0]}/_proto", "shop/order.proto", "shop/money.proto"]
    protoc.main(flags + [f"--python_out={generated}", "--descriptor_set_out=shop.desc"])
    sys.path.append(generated)
    from shop.money_pb2 import Money
    from shop.order_pb2 import Order
order = Order(order_id="A-1001", total=Money(cents=-29950, currency="EUR"), sizes=[1, -2, 300],
              fees={"post": Money(cents=490)}, state="PAID", weight=2.5, signature=b"\xff\xfe")
order.placed.FromDatetime(noon)
order.extra.Pack(Money(cents=1))
order = order.SerializeToString()
add("protobuf-parameter", order, 'application/x-protobuf; messageType="shop.Order"')
add("protobuf-property", order, "application/octet-stream", type="shop.Order")
add("protobuf-unnamed", order, "application/protobuf")
add("protobuf-unlabelled", order)

with open("bodies.pcap", "wb") as capture:
    capture.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101))
    sequence = 1
    for index, (properties, body) in enumerate(messages):
        frames = [pika.frame.Method(1, pika.spec.Basic.Publish(routing_key="orders")),
                  pika.frame.Header(1, len(body), properties), pika.frame.Body(1, body)]
        payload = b"".join(frame.marshal() for frame in frames)
        tcp = struct.pack(">HHIIBBHI", 40000, 5672, sequence, 1, 0x50, 0x18, 65535, 0) + payload
        packet = struct.pack(">BBHIBBH", 0x45, 0, 20 + len(tcp), 0, 64, 6, 0) + bytes([10, 0, 0, 1, 10, 0, 0, 2]) + tcp
        capture.write(struct.pack("<IIII", 1_710_505_805, index * 1000, len(packet), len(packet)) + packet)
        sequence += len(payload)
