-- A wrk script that posts each line of $REQUESTS ("KEY<tab>BODY") in turn, and prints its figures as JSON.
local requests, turn = {}, 0

function init()
  for line in io.lines(os.getenv("REQUESTS")) do
    local key, body = line:match("^(.-)\t(.*)$")
    local headers = { ["Content-Type"] = "application/json", Authorization = "Bearer " .. key }
    requests[#requests + 1] = wrk.format("POST", nil, headers, body)
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"rate": %f, "p50": %f, "p99": %f, "answered": %d, "failed": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    summary.requests, errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
