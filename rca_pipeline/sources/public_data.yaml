# What `rca fetch` knows. `prefixes` says how the paths of the wanted files begin.
study:
  name: boerste/rca-llm-reasoning
  commit: "235902c"
  prefixes:
    - LICENSE
    - data/fault-alerts/
    - data/system-knowledge-graphs/
    - data/entity-relationships/
    - results/v4/
  credit: Riddell et al., FORGE 2026; MIT licence
nezha:
  name: IntelligentDDS/Nezha
  commit: "d814010"
  prefixes: [LICENSE, rca_data/2023-01-, construct_data/2023-01-]
  credit: Yu et al.; MIT licence
gaia:
  directions: >-
    GAIA is tens of GB, so it is not downloaded for you. Get the folder MicroSS from
    https://github.com/CloudWise-OpenSource/GAIA-DataSet, unzip metric, trace, business and run
    in it, then run: rca init MicroSS
openrca:
  directions: >-
    OpenRCA's telemetry is tens of GB, so it is not downloaded for you. The README at
    https://github.com/microsoft/OpenRCA links to it. Unpack Bank, Market and Telecom into one
    folder, then run: rca init FOLDER
