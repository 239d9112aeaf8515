# An R peer's process: Rscript benchmarks/worker.R PACKAGE FUNCTION FOLDER.
# worker.py describes the requests, and exchange.py the files.

read_npy <- function(path) {
  file <- file(path, "rb")
  on.exit(close(file))
  readBin(file, "raw", 8)  # the magic string and the version
  header <- readChar(file, readBin(file, "integer", size = 2))
  shape <- scan(text = gsub(",", " ", sub(".*\\((.*)\\).*", "\\1", header)), quiet = TRUE)
  type <- if (grepl("'<f", header)) "double" else "integer"
  values <- readBin(file, type, prod(shape), size = if (grepl("'<.4'", header)) 4 else 8)
  if (length(shape) == 1) return(values)
  matrix(values, shape[1], byrow = grepl("'fortran_order': False", header))
}

load_inputs <- function(folder) {
  paths <- Sys.glob(file.path(folder, "*.npy"))
  inputs <- setNames(lapply(paths, read_npy), sub(".npy", "", basename(paths), fixed = TRUE))
  if ("indptr" %in% names(inputs)) {
    inputs$X <- with(inputs, Matrix::sparseMatrix(
      i = indices, p = indptr, x = data, dims = shape, index1 = FALSE
    ))
  }
  inputs
}

serve <- function(package, name, folder) {
  source(file.path("benchmarks", "contestants", paste0(package, ".R")))
  entry <- match.fun(name)
  inputs <- load_inputs(folder)
  requests <- file("stdin", "r")
  cat("ready\n")
  while (length(request <- readLines(requests, 1))) {
    tol <- as.numeric(sub("time ", "", request))
    seconds <- system.time(answer <- entry(inputs, tol))[["elapsed"]]
    fits <- rbind(as.matrix(answer$coefs), answer$intercepts)
    writeBin(as.vector(fits), file.path(folder, "answer.bin"))
    cat(seconds, "\n")
  }
}

# R's own report of an error ends with "Execution halted", and the harness shows the last line.
tryCatch(do.call(serve, as.list(commandArgs(TRUE))), error = function(error) {
  message(conditionMessage(error))
  quit(status = 1)
})
