"""A Kafka broker in KRaft mode, with a listener for each way of signing in."""

import subprocess
import time
import uuid

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition, admin

from servers.certificates import make_certificates
from servers.tools import free_port, java_classpath

USER, PASSWORD = "alice", 'sesame "42";'
MAX_TRANSACTION_TIMEOUT_MS = 900_000

_ARTIFACTS = "org.apache.kafka:kafka_2.13:4.1.0", "org.slf4j:slf4j-simple:1.7.36"
_SMALL_JVM = "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"
_PROTOCOLS = "PLAINTEXT", "SASL_PLAINTEXT", "SASL_SSL", "SSL"
_SECURITY = "org.apache.kafka.common.security"
_QUIET = {"log_level": 0}


class Broker:
    """The `SSL` listener wants a client certificate. Anonymous clients may do anything."""

    def __init__(self, folder, jvm_options=_SMALL_JVM):
        self.folder = folder
        self.certificates = make_certificates(folder)
        self.addresses = {each: f"127.0.0.1:{free_port()}" for each in (*_PROTOCOLS, "CONTROLLER")}
        self.address = self.addresses["PLAINTEXT"]
        self._java = ["java", *jvm_options, "-cp", java_classpath(*_ARTIFACTS)]
        self._settings = folder / "server.properties"
        self._settings.write_text(
            "".join(f"{key}={value}\n" for key, value in self._configuration().items())
        )
        self._process = None
        storage = "kafka.tools.StorageTool", "format", "-t", "aGVhZHJhY2UtdGVzdHMtMQ"
        subprocess.run(
            [*self._java, *storage, "-c", self._settings], check=True, capture_output=True
        )

    def _configuration(self):
        listeners = [f"{name}://{address}" for name, address in self.addresses.items()]
        protocols = [f"{name}:{name}" for name in _PROTOCOLS]
        password = PASSWORD.replace('"', r'\\"')
        plain = f'{_SECURITY}.plain.PlainLoginModule required user_{USER}="{password}";'
        scram = f"{_SECURITY}.scram.ScramLoginModule required;"
        # With no handler of its own, the broker takes any unsigned token that has not expired.
        oauth = f"{_SECURITY}.oauthbearer.OAuthBearerLoginModule required;"
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(listeners),
            "advertised.listeners": ",".join(listeners),
            "listener.security.protocol.map": ",".join([*protocols, "CONTROLLER:PLAINTEXT"]),
            "log.dirs": self.folder / "data",
            "log.retention.ms": -1,
            "log.cleaner.dedupe.buffer.size": 4_000_000,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.max.timeout.ms": MAX_TRANSACTION_TIMEOUT_MS,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_plaintext.plain.sasl.jaas.config": plain,
            "listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": oauth,
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": oauth,
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.certificates.key_and_certificate,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificates.certificate,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "allow.everyone.if.no.acl.found": "true",
            "super.users": "User:ANONYMOUS",
        }

    def start(self):
        log = self.folder / "broker.log"
        with log.open("a") as output:
            quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
            command = [*self._java, quiet, "kafka.Kafka", self._settings]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        self.admin = admin.AdminClient(self._client(**{"reconnect.backoff.max.ms": 200}))
        deadline = time.monotonic() + 100
        while not self._answers():
            assert self._process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)

    def _answers(self):
        try:
            return bool(self.admin.list_topics(timeout=1).brokers)
        except KafkaException:
            return False

    def stop(self):
        """With SIGKILL. What the broker wrote is in the page cache, so nothing is lost."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def _client(self, **settings):
        return {"bootstrap.servers": self.address, **_QUIET, **settings}

    def new_topic(self, partitions=1, name=None, **config):
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        self.admin.create_topics([admin.NewTopic(name, partitions, config=config)])[name].result()
        self._wait_for_partitions(name, partitions)
        return name

    def grow(self, topic, partitions):
        self.admin.create_partitions([admin.NewPartitions(topic, partitions)])[topic].result()
        self._wait_for_partitions(topic, partitions)

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        self._wait_for_partitions(topic, 0)

    def _wait_for_partitions(self, topic, partitions):
        while True:
            found = self.admin.list_topics(timeout=30).topics.get(topic)
            if len(found.partitions if found else ()) == partitions:
                return
            time.sleep(0.01)

    def setting(self, topic, name):
        [future] = self.admin.describe_configs([admin.ConfigResource("topic", topic)]).values()
        return future.result()[name].value

    def configure(self, topic, name, value):
        entry = admin.ConfigEntry(name, value, incremental_operation=admin.AlterConfigOpType.SET)
        change = admin.ConfigResource("topic", topic, incremental_configs=[entry])
        self.admin.incremental_alter_configs([change])[change].result()
        while self.setting(topic, name) != value:
            time.sleep(0.01)

    def trim(self, topic, offset):
        """Delete the first partition's messages before `offset`, as retention does."""
        [future] = self.admin.delete_records([TopicPartition(topic, 0, offset)]).values()
        future.result()

    def add_scram_user(self):
        mechanism = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        user = admin.UserScramCredentialUpsertion(USER, mechanism, PASSWORD.encode())
        self.admin.alter_user_scram_credentials([user])[USER].result()

    def allow_only(self, name, principal, operation, kind="TOPIC", pattern="LITERAL"):
        rule = kind, name, pattern, principal, "*", operation, "ALLOW"
        [future] = self.admin.create_acls([admin.AclBinding(*rule)]).values()
        future.result()
        while not self.admin.describe_acls(admin.AclBindingFilter(*rule)).result():
            time.sleep(0.01)

    def producer(self, **settings):
        return Producer(self._client(**{"enable.idempotence": True, **settings}))

    def write(self, topic, values, partition=0):
        """Each of `values` is a message's value, or a dict of arguments to `produce`."""
        producer, errors = self.producer(**{"queue.buffering.max.messages": 0}), []
        for value in values:
            message = value if isinstance(value, dict) else {"value": value}
            producer.produce(
                topic,
                **{"partition": partition, **message},
                on_delivery=lambda error, _: error and errors.append(error),
            )
        assert producer.flush(60) == 0 and not errors, errors

    def consumer(self, group="tests", **settings):
        defaults = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        return Consumer(self._client(**{**defaults, **settings}))

    def messages(self, topic, isolation="read_committed"):
        """All that such a reader can see now, partition by partition."""
        consumer = self.consumer(**{"isolation.level": isolation, "enable.partition.eof": True})
        try:
            unread = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, each, -2) for each in unread])
            found = []
            while unread:
                for message in consumer.consume(10_000, 0.01):
                    if not message.error():
                        found.append(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())
            return sorted(found, key=lambda message: message.partition())
        finally:
            consumer.close()

    def read(self, topic, isolation="read_committed"):
        return [message.value().decode() for message in self.messages(topic, isolation)]

    def count_offsets(self, topic):
        numbers = self.admin.list_topics(timeout=30).topics[topic].partitions
        asked = {TopicPartition(topic, n): admin.OffsetSpec.latest() for n in numbers}
        return sum(future.result().offset for future in self.admin.list_offsets(asked).values())

    def lag(self, group, topic):
        """For each partition, how far the group is behind, or None if it has no offset."""
        consumer = self.consumer(group, **{"isolation.level": "read_uncommitted"})
        try:
            numbers = sorted(consumer.list_topics(topic, timeout=30).topics[topic].partitions)
            offsets = consumer.committed([TopicPartition(topic, n) for n in numbers], timeout=30)
            return [
                consumer.get_watermark_offsets(each)[1] - each.offset if each.offset >= 0 else None
                for each in offsets
            ]
        finally:
            consumer.close()
