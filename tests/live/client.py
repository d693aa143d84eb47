"""The client of tests/live.rs: the name of a function below, and its arguments."""

import json
import select
import sys

import pika


def connect(name, heartbeat=60):
    return pika.BlockingConnection(
        pika.ConnectionParameters("127.0.0.1", heartbeat=heartbeat, client_properties={"connection_name": name})
    )


def exchange(count):
    """Publishes with confirms on one connection, then consumes and acks on another."""
    with connect("producer") as connection:
        channel = connection.channel()
        channel.exchange_declare("shop", "topic")
        channel.queue_declare("orders")
        channel.queue_bind("orders", "shop", "order.*")
        channel.confirm_delivery()
        for n in range(int(count)):
            properties = pika.BasicProperties(
                content_type="application/json",
                message_id=f"order-{n}",
                delivery_mode=1 + n % 2,
                priority=n % 10,
                timestamp=1_700_000_000 + n,
                headers={"n": n, "city": "杭州", "tags": [True, "gift"]},
            )
            # The larger bodies take several frames and several segments.
            body = json.dumps({"n": n, "padding": "x" * (n * n * 100)})
            channel.basic_publish("shop", f"order.{n}", body, properties)
    with connect("consumer") as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=5)
        for method, _, _ in channel.consume("orders"):
            channel.basic_ack(method.delivery_tag)
            if method.delivery_tag == int(count):
                break


def hang():
    """Blocks its I/O loop until standard input ends, as a slow handler does."""
    connection = connect("sleeper", heartbeat=2)
    connection.channel()
    sys.stdin.read()


def beat(seconds):
    """Stays idle and healthy."""
    with connect("healthy", heartbeat=2) as connection:
        connection.sleep(float(seconds))


def flood(seconds):
    """Publishes more than a capture's buffer holds, then goes on slowly until it is killed."""
    connection = connect("flooder")
    channel = connection.channel()
    for _ in range(100):
        channel.basic_publish("", "nowhere", bytes(1 << 20))
    connection.sleep(float(seconds))
    print("flooded", flush=True)
    while True:
        channel.basic_publish("", "nowhere", "")
        connection.sleep(0.01)


def stall(prefetch):
    """Publishes on one connection and consumes on another. It acks only until standard input ends."""
    consumer, producer = connect("billing"), connect("shop")
    incoming, outgoing = consumer.channel(), producer.channel()

    def handle(channel, method, _properties, _body):
        has_input_ended, _, _ = select.select([sys.stdin], [], [], 0)
        if not has_input_ended:
            channel.basic_ack(method.delivery_tag)

    incoming.queue_declare("invoices", exclusive=True)
    incoming.basic_qos(prefetch_count=int(prefetch))
    incoming.basic_consume("invoices", handle)
    print("consuming", flush=True)
    while True:
        outgoing.basic_publish("", "invoices", "an invoice")
        consumer.sleep(0.05)


{"exchange": exchange, "hang": hang, "beat": beat, "flood": flood, "stall": stall}[sys.argv[1]](*sys.argv[2:])
