# Traefik in front of one service, asking Protem about every request. See docs/gateways.md.
#
#   traefik --configFile traefik.yml    # from the folder that also holds traefik-routes.yml

global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  agents:
    address: 127.0.0.1:8080

providers:
  file:
    filename: traefik-routes.yml
