name: pump
settings: {units: convert}
variables:
  flow: {unit: m3/h}
  run_time: {unit: min}
  volume: {unit: L}
  pumps: {type: integer, min: 1, max: 9}
  rent: {unit: EUR}
  readings: {shape: 4, unit: bar}
  mean: {unit: kPa}
relations:
  - {id: filling, kind: equation, expr: "volume = flow * run_time"}
  - {id: renting, kind: equation, expr: "rent = pumps * (100 if pumps < 5 else 90)"}
  - {id: falling, kind: equation, for: "i in range(3)", expr: "readings[i + 1] = readings[i] / 2"}
  - {id: average, kind: equation, expr: "mean = sum(readings) / len(readings)"}
