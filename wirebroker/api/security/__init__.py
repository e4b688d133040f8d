"""SASL authentication, ACLs, SCRAM credentials and delegation tokens."""
