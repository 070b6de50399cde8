# A relay on a Linux server, with Caddy for HTTPS and coturn for TURN. docs/deployment.md lists the variables.
name: callguard

x-service: &service
  # Media uses 2,000 UDP ports, and Docker would start a proxy process for each published port.
  network_mode: host
  restart: unless-stopped

services:
  relay:
    <<: *service
    build: .
    init: true
    cap_drop: [ALL]
    ulimits:
      nofile: 16384
    environment:
      CALLGUARD_RELAY_OPERATOR_KEY: ${OPERATOR_KEY:?set it to the output of openssl rand -hex 32}
      CALLGUARD_RELAY_URL: https://${DOMAIN:?set it to the DNS name of this server}
      CALLGUARD_RELAY_BEHIND_PROXY: "true"
      CALLGUARD_RELAY_ANNOUNCE: ${PUBLIC_IP:?set it to the public IPv4 address of this server}
      CALLGUARD_RELAY_UDP_PORTS: 50000-50999
      CALLGUARD_RELAY_TURN_URLS: turn:${DOMAIN}:3478,turn:${DOMAIN}:3478?transport=tcp
      CALLGUARD_RELAY_TURN_SECRET: ${TURN_SECRET:?set it to the output of openssl rand -hex 32}
    volumes:
      - state:/var/lib/callguard

  proxy:
    <<: *service
    image: caddy:2
    command: [caddy, reverse-proxy, --from, "${DOMAIN}", --to, "127.0.0.1:8470"]
    volumes:
      - certificates:/data

  turn:
    <<: *service
    image: coturn/coturn:4.6
    command: [-c, /etc/turnserver.conf, --log-file=stdout]
    configs:
      - source: turn
        target: /etc/turnserver.conf

configs:
  turn:
    content: |
      realm=${DOMAIN}
      use-auth-secret
      static-auth-secret=${TURN_SECRET}
      min-port=52000
      max-port=52999
      no-cli
      no-tcp-relay
      denied-peer-ip=0.0.0.0-255.255.255.255
      denied-peer-ip=::-ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff
      allowed-peer-ip=${PUBLIC_IP}

volumes:
  state:
  certificates:
