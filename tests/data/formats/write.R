# Writes the gbsg cohort in the formats that Python cannot. Run from the project's root.
gbsg <- read.csv("scenarios/data/gbsg.csv")[c("time", "event", "age", "meno", "size", "grade3",
                                              "nodes", "pgr", "hormon")]
folder <- "tests/data/formats/"
haven::write_sas(gbsg, paste0(folder, "gbsg.sas7bdat"))

plain <- transform(gbsg, size = factor(size), event = event == 1)
plain$entry <- as.Date("1990-01-01")
plain$exit <- as.POSIXct("1990-01-01", tz = "UTC") + gbsg$time * 365.25 * 86400
plain$stay <- as.difftime(gbsg$time * 365.25, units = "days")
plain$nodes_or_na <- ifelse(gbsg$nodes > 1, gbsg$nodes, NA)
saveRDS(plain, paste0(folder, "gbsg.rds"))

labelled <- tibble::as_tibble(gbsg)
sizes <- c("<=20" = 1, "20-50" = 2, ">50" = 3)
labelled$size <- haven::labelled(unname(sizes[gbsg$size]), sizes)
labelled$event <- haven::labelled(gbsg$event, c(alive = 0L, relapsed = 1L))
saveRDS(labelled, paste0(folder, "gbsg_labelled.rds"))
