// CommonJS, which jest loads with no transform. Node lets ES modules import these by name.
"use strict";

const { Cluster } = require("./cluster");
const { ClusterError } = require("./http-api");
const { useCluster } = require("./hooks");

module.exports = { Cluster, ClusterError, useCluster };
