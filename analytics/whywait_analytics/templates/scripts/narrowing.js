// Shows the figures of one tenant, one job size or both. report/narrowing.py has computed them all.

const {causes: CAUSES, everyone: EVERYONE, tenants: TENANTS} = NARROWING;
const TENANTS_CHARTED = 12;
const NO_JOBS = {figures: [0, 0, 0, [], ...Array(3).fill(CAUSES.map(() => 0))], arrivals: [], longest: []};

const sum = values => values.reduce((a, b) => a + b, 0);
const byCause = (values, name, divisor = 1) => Object.fromEntries(CAUSES.map(({key}, place) => [name(key), values[place] / divisor]));
const swatch = cause => [element("span", {className: "swatch", style: `background: ${cause.colour}`}), cause.label];

function jobsOf(tenant, size) {
  const chosen = (tenant ?? EVERYONE).sizes[size] ?? NO_JOBS;
  const [jobs, waited, cutShort, [p50, p90], root, gpu, direct, tenants] = chosen.figures;
  return {...chosen, jobs, waited, cutShort, p50, p90, root, gpu, direct, tenants, wait: sum(root)};
}

// Each of these gives the rows that the query of the same name would.
const ROWS = {
  causes(tenant, size) {
    const {root, gpu, direct, wait} = jobsOf(tenant, size);
    const share = (part, whole) => whole ? part / whole : null;
    return CAUSES.map(({key}, place) => ({
      cause: key,
      share: share(root[place], wait), job_h: root[place] / HOUR,
      gpu_share: share(gpu[place], sum(gpu)), gpu_h: gpu[place] / HOUR,
      direct_share: share(direct[place], wait), direct_job_h: direct[place] / HOUR,
    })).sort((a, b) => b.job_h - a.job_h || (a.cause < b.cause ? -1 : 1));
  },

  arrivals(tenant, size) {
    const {origin_s, step_s} = NARROWING.grid;
    return jobsOf(tenant, size).arrivals.map(([period, ...seconds]) => ({
      from_s: origin_s + period * step_s,
      until_s: origin_s + (period + 1) * step_s,
      ...byCause(seconds, key => `${key}_job_h`, HOUR),
    }));
  },

  sizes(tenant, size) {
    return (size ? [size] : NARROWING.sizes).flatMap(job_size => {
      const {jobs, wait, root} = jobsOf(tenant, job_size);
      return jobs ? [{job_size, jobs, mean_wait_s: wait / jobs, ...byCause(root, key => `${key}_s`, jobs)}] : [];
    });
  },

  tenants(tenant, size) {
    const row = (tenant, tenants, jobs, root) => ({tenant, tenants, jobs, wait_job_h: sum(root) / HOUR, ...byCause(root, key => `${key}_job_h`, HOUR)});
    const named = (tenant ? [tenant] : TENANTS).map(each => ({name: each.name, ...jobsOf(each, size)})).filter(each => each.jobs)
      .sort((a, b) => b.wait - a.wait || (a.name < b.name ? -1 : 1)).slice(0, TENANTS_CHARTED);
    const all = jobsOf(tenant, size), others = all.jobs - sum(named.map(each => each.jobs));
    const rest = all.root.map((seconds, place) => seconds - sum(named.map(each => each.root[place])));
    return [...named.map(each => row(each.name, 1, each.jobs, each.root)), ...(others ? [row(null, all.tenants - named.length, others, rest)] : [])];
  },

  longest_waits(tenant, size) {
    return jobsOf(tenant, size).longest.map(([job_id, owner, gpus, submit_s, wait_s, cut_short, preemptions, ordering_s, ...root]) => ({
      job_id, tenant: tenant?.name ?? owner, gpus, submit_s, wait_s, cut_short, preemptions, ordering_s,
      ...byCause(root, key => `root_${key}_s`),
    }));
  },
};

function narrowedFigure(name, tenant, size, choice) {
  const conditions = [NARROWING.where, tenant?.where, size && `job_size = '${size}'`].filter(Boolean).join(" AND ");
  const rows = ROWS[name](tenant, size);
  const waited = name === "sizes" ? rows.some(row => row.mean_wait_s) : jobsOf(tenant, size).wait;
  return {
    rows, choice,
    sql: `WITH outcomes AS (FROM main.outcomes WHERE ${conditions})\n${NARROWING.sql[name][size ? 1 : 0]}`,
    nothing: !waited && "None of these jobs waited.",
  };
}

// A quota covers jobs of every size, so this follows the tenant alone.
function narrowedQuotas({whole}, tenant, size) {
  const choice = [tenant?.name, size && "all job sizes, since a quota covers them all"].filter(Boolean).join(", ");
  if (!tenant) return {...whole, choice};
  const {origin_s, step_s} = NARROWING.quota_grid;
  const rows = tenant.quota.map(([allocated_gpus, quota_gpus], period) => (
    {tenant: tenant.name, from_s: origin_s + period * step_s, until_s: origin_s + (period + 1) * step_s, allocated_gpus, quota_gpus}
  ));
  return {
    rows, choice,
    sql: `FROM (\n${NARROWING.sql.quotas}) WHERE ${tenant.where}`,
    nothing: !rows.length && "This tenant has no GPU job.",
  };
}

function fillFirstScreen(tenant, size) {
  const jobs = jobsOf(tenant, size), [main] = ROWS.causes(tenant, size);
  const cause = jobs.wait && CAUSES.find(({key}) => key === main.cause);
  const noun = size ? "job" : NARROWING.noun, mean = duration(jobs.wait / jobs.jobs);
  const which = `${size === "no GPU" ? " with no GPU" : size && ` of ${size}`}${tenant ? ` from ${tenant.name}` : ""}`;
  const largest = `on average, and the largest ${main.cause === "unexplained" ? "part is" : "cause was"} `;
  const fills = {
    answer: cause
      ? [`${noun}s${which} waited `, element("b", {}, `${jobs.cutShort ? "at least " : ""}${mean}`), ` ${largest}`, element("b", {}, cause.label), "."]
      : `no ${noun}${which} ${jobs.jobs ? "had to wait" : "started or queued"}.`,
    mean, p50: duration(jobs.p50), p90: duration(jobs.p90),
    waited: jobs.jobs ? `${percent(jobs.waited / jobs.jobs)} of ${count(jobs.jobs, noun)}` : `No such ${noun}`,
    cause: cause ? swatch(cause) : "None",
    meaning: cause ? cause.meaning : "",
    share: cause ? `${percent(main.share)} of job-hours waited${sum(jobs.gpu) ? `, ${percent(main.gpu_share)} of GPU-hours` : ""}.` : "",
    before: duration(jobs.change?.[0]), after: duration(jobs.change?.[1]),
  };
  for (const slot of document.querySelectorAll("[data-fill]")) slot.replaceChildren(...[fills[slot.dataset.fill]].flat());
}

function fillCauses(rows) {
  for (const row of rows) {
    const line = document.querySelector(`[data-cause=${row.cause}]`);
    if (!line) continue;
    const [, share, ...others] = line.cells;
    share.querySelector(".meter > span").style.width = `${100 * row.share}%`;
    share.querySelector("b").textContent = percent(row.share);
    [number(row.job_h), number(row.gpu_h), percent(row.direct_share)].forEach((text, place) => others[place].textContent = text);
    line.parentNode.append(line);
  }
}

function story(job) {
  const share = ({key}) => job[`root_${key}_s`] / job.wait_s;
  const causes = CAUSES.filter(share), main = causes.reduce((a, b) => share(b) > share(a) ? b : a);
  const behind = job.ordering_s - job.root_ordering_s;
  return element("div", {className: "story"},
    element("b", {}, `${job.cut_short ? "At least " : ""}${duration(job.wait_s)}`),
    ` job ${job.job_id} (${job.tenant}, ${count(job.gpus, "GPU")})`,
    element("span", {className: "shares"}, ...causes.map(cause => element("span", {}, ...swatch(cause), ` ${percent(share(cause))}`))),
    element("p", {}, [
      `It was submitted at ${moment(job.submit_s, NARROWING.calendar)}. The largest root cause was ${main.label}. ${main.meaning}`,
      behind && `For ${duration(behind)} it stood behind other jobs, and what held those counts as the cause.`,
      job.preemptions && `It was preempted ${count(job.preemptions, "time")}.`,
    ].filter(Boolean).join(" ")));
}

function narrow(tenant, size) {
  const choice = [tenant?.name, size].filter(Boolean).join(", ");
  const stories = ROWS.longest_waits(tenant, size).map(story);
  document.body.classList.toggle("is-narrowed", Boolean(tenant || size));
  fillFirstScreen(tenant, size);
  fillCauses(ROWS.causes(tenant, size));
  document.querySelector("#narrowed-longest").replaceChildren(...(stories.length ? stories : ["None of these jobs waited."]));
  inTurn(async () => {
    for (const figure of FIGURES.filter(({name}) => name in NARROWING.sql)) {
      if (!tenant && !size) await figure.show();
      else await figure.show(figure.name === "quotas" ? narrowedQuotas(figure, tenant, size) : narrowedFigure(figure.name, tenant, size, choice));
    }
  });
}

const form = document.querySelector("#narrow");
form.onchange = () => narrow(TENANTS[form.tenant.value], form.size.value);
form.onreset = () => narrow(undefined, "");
