# Deployments for a work pool. docs/prefect.md has the steps.
name: ocsod

# The workers' environment has ocsod installed, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

deployments:
  - name: default
    entrypoint: ocsod.flows.build.build
    parameters: &parameters
      config: "{{ $OCSOD_CONFIG }}"
    work_pool: &pool
      name: ocsod
      job_variables:
        env:
          DO_NOT_TRACK: "1"

  - name: default
    entrypoint: ocsod.flows.downstream.sync_reviews
    parameters: *parameters
    work_pool: *pool
    schedules:
      - cron: "*/15 * * * *"
        active: false

  - name: default
    entrypoint: ocsod.flows.downstream.evaluate_agent
    parameters: *parameters
    work_pool: *pool

  - name: default
    entrypoint: ocsod.flows.downstream.train_saliency
    parameters: *parameters
    work_pool: *pool
