const { ConfigResourceTypes } = require("kafkajs");

const EARLIEST = -2;
const LATEST = -1;

const toEntries = (configs) => Object.entries(configs).map(([name, value]) => ({ name, value }));

class Admin {
  async open(kafka) {
    this.admin = kafka.admin();
    await this.admin.connect();
  }

  async createTopic({ topic, partitions, configs }) {
    const topics = [{ topic, numPartitions: partitions, configEntries: toEntries(configs) }];
    if (!(await this.admin.createTopics({ topics, waitForLeaders: false }))) {
      // KafkaJS turns this one error, and no other, into a return value.
      throw Object.assign(new Error("TOPIC_ALREADY_EXISTS"), { code: 36 });
    }
  }

  async deleteTopic({ topic }) {
    await this.admin.deleteTopics({ topics: [topic] });
  }

  async topics() {
    const { topics } = await this.admin.fetchTopicMetadata();
    return Object.fromEntries(topics.map(({ name, partitions }) => [name, partitions.length]));
  }

  async growTopic({ topic, partitions }) {
    await this.admin.createPartitions({ topicPartitions: [{ topic, count: partitions }] });
  }

  async topicConfigs({ topic }) {
    const { resources } = await this.admin.describeConfigs({
      resources: [{ type: ConfigResourceTypes.TOPIC, name: topic }],
    });
    return Object.fromEntries(
      resources[0].configEntries.map((entry) => [entry.configName, entry.configValue]),
    );
  }

  async setTopicConfigs({ topic, configs }) {
    await this.admin.alterConfigs({
      resources: [{ type: ConfigResourceTypes.TOPIC, name: topic, configEntries: toEntries(configs) }],
    });
  }

  async offsetAt({ topic, partition, timestamp }) {
    const found = await (timestamp < 0
      ? this.admin.fetchTopicOffsets(topic)
      : this.admin.fetchTopicOffsetsByTimestamp(topic, timestamp));
    const field = { [EARLIEST]: "low", [LATEST]: "high" }[timestamp] ?? "offset";
    return Number(found.find((each) => each.partition === partition)[field]);
  }

  async deleteRecords({ topic, offset }) {
    const partitions = [{ partition: 0, offset: String(offset) }];
    await this.admin.fetchTopicOffsets(topic); // Loads the metadata that the next call assumes.
    await this.admin.deleteTopicRecords({ topic, partitions });
  }

  async groups() {
    return (await this.admin.listGroups()).groups.map((group) => group.groupId);
  }

  async describeGroup({ group }) {
    const [{ state, members }] = (await this.admin.describeGroups([group])).groups;
    return { state, client_ids: members.map((member) => member.clientId) };
  }

  async deleteGroup({ group }) {
    await this.admin.deleteGroups([group]);
  }

  async groupOffsets({ group, topic }) {
    const [{ partitions }] = await this.admin.fetchOffsets({ groupId: group, topics: [topic] });
    return Object.fromEntries(partitions.map((each) => [each.partition, Number(each.offset)]));
  }

  async close() {
    await this.admin.disconnect();
  }
}

module.exports = { Admin };
