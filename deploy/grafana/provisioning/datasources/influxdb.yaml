apiVersion: 1
datasources:
  - name: Burnish
    uid: burnish
    type: influxdb
    access: proxy
    url: $INFLUXDB_URL
    isDefault: true
    jsonData:
      dbName: burnish
      httpMode: POST
      httpHeaderName1: Authorization
    secureJsonData:
      httpHeaderValue1: Token $__file{/run/secrets/influxdb}
