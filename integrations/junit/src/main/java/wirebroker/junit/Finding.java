package wirebroker.junit;

/** Something in a client's traffic that will hurt in production, with the setting that fixes it. */
public record Finding(String code, String clientId, String message) {}
