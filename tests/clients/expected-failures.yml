# Both need a fixture tool that demands a client capability, and Teamlore has no such tool.
server:
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
