"""The client of crossing.rs. It sends a message from MQTT to AMQP 0-9-1, and another one back."""

import queue
import time

import pika
from paho.mqtt import client as mqtt

PATIENCE = 60

events = queue.Queue()
device = mqtt.Client("device")
device.username_pw_set("guest", "guest")
device.on_subscribe = lambda *_: events.put("subscribed")
device.on_message = lambda _client, _data, message: events.put(message.payload)

# The plugin may start to listen later than the broker.
deadline = time.monotonic() + PATIENCE
while True:
    try:
        device.connect("127.0.0.1")
        break
    except ConnectionRefusedError:
        if time.monotonic() > deadline:
            raise
        time.sleep(0.2)
device.loop_start()
device.subscribe("plant/valve")
assert events.get(timeout=PATIENCE) == "subscribed"

with pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1")) as connection:
    channel = connection.channel()
    channel.queue_declare("readings")
    channel.queue_bind("readings", "amq.topic", "plant.temp")

    device.publish("plant/temp", "21.5", qos=1).wait_for_publish()
    _, _, body = next(channel.consume("readings", auto_ack=True, inactivity_timeout=PATIENCE))
    assert body == b"21.5"

    channel.basic_publish("amq.topic", "plant.valve", "OPEN", pika.BasicProperties(message_id="command-1"))
    assert events.get(timeout=PATIENCE) == b"OPEN"

device.disconnect()
device.loop_stop()
