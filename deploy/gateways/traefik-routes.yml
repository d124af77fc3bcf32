# Traefik's dynamic configuration. Change the two addresses and the service's name. For a Traefik
# that you already run, copy the middleware and put it last on the service's router.

http:
  routers:
    guarded:
      entryPoints: [agents]
      rule: PathPrefix(`/`)
      middlewares: [protem]
      service: guarded

  middlewares:
    protem:
      forwardAuth:
        address: http://127.0.0.1:9191/authz/forward/deployments-api
        # Otherwise the agent could say which method and URI are checked.
        trustForwardHeader: false
        maxResponseBodySize: 65536
        # Each header that matches is removed from the request, then set if Protem's answer has it.
        # That strips the agent's token, its own claims however they are spelled, and the headers
        # that make some frameworks serve another method or path than was checked.
        authResponseHeadersRegex: (?i)palonexus|protem|_|override$|^(authorization|forwarded|upgrade|x-http-method|x-original-url|x-rewrite-url)$

  services:
    guarded:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8000
