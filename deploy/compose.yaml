# Two seats compete for synthetic auctions while the controller tunes one. See docs/deployment.md.
name: bidlab

x-lean: &lean
  build: {context: .., dockerfile: deploy/Dockerfile, target: lean}
  volumes: ["data:/data"]
  init: true

x-full: &full
  <<: *lean
  build: {context: .., dockerfile: deploy/Dockerfile, target: full}

x-token: &token
  BIDLAB_ADMIN_TOKEN: ${BIDLAB_ADMIN_TOKEN:?set it to a secret of your own}

x-bidder: &bidder
  <<: *lean
  restart: unless-stopped
  depends_on:
    prepare: {condition: service_completed_successfully}
    valkey: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8081/healthz')"]
    interval: 2s
    start_period: 60s

services:
  # Makes a day of history with its model, and the days to replay, unless the volume has them.
  prepare:
    <<: *full
    entrypoint: [sh, -ec]
    command:
      - |
        test -f /data/pctr.model && exit
        rm -rf /data/history /data/logs
        bidlab data generate /data/logs --days ${DAYS:-7} --rows-per-day ${ROWS_PER_DAY:-434000}
        mkdir /data/history
        mv /data/logs/*20130606* /data/history
        bidlab train /data/history /data/logs --until 2013-06-06 --out /data/pctr.model

  valkey:
    image: valkey/valkey:8.1
    # A lease must be on disk before it is spent.
    command: valkey-server --port 6379 --appendonly yes --appendfsync always
    volumes: ["bank:/data"]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 2s

  tuned:
    <<: *bidder
    environment: *token
    command: >-
      bidder --seat tuned --workers 2 --host 0.0.0.0 --port 8080 --admin-port 8081 --clock log
      --bank redis://valkey:6379 --model /data/pctr.model --history /data/history --budget 20%

  rival:
    <<: *bidder
    command: >-
      bidder --seat rival --host 0.0.0.0 --port 8080 --admin-port 8081 --clock log
      --bank redis://valkey:6379 --model /data/pctr.model --history /data/history --budget 20%
      --strategy lin --set base_bid=35

  # At this speed a day takes five minutes.
  exchange:
    <<: *lean
    depends_on:
      tuned: {condition: service_healthy}
      rival: {condition: service_healthy}
    command: >-
      exchange /data/logs --bidder tuned=http://tuned:8080/bid rival=http://rival:8080/bid
      --speed ${SPEED:-288} --laps ${LAPS:-1} --linger 3600
      --metrics-host 0.0.0.0 --metrics-port 9464 --out /data/runs/exchange
    ports: ["127.0.0.1:9464:9464"]

  controller:
    <<: *full
    environment: *token
    depends_on:
      tuned: {condition: service_healthy}
    command: >-
      control --bidder http://tuned:8081 --clock log --window 6h --trials ${TRIALS:-18} --linger 3600
      --metrics-host 0.0.0.0 --metrics-port 9464 --out /data/runs/controller
    ports: ["127.0.0.1:9465:9464"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: --config.file=/etc/prometheus/compose.yaml --storage.tsdb.path=/prometheus
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      # Anyone on this machine can look, and there is no admin account with a known password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/spend.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  data:
  bank:
