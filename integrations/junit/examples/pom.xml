<!-- Builds the extension and runs both examples, with no `mvn install` first. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>example</groupId>
  <artifactId>all</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <modules>
    <module>..</module>
    <module>kafka-clients</module>
    <module>spring-boot</module>
  </modules>
</project>
